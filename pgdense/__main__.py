from pgdense.cli import main

main()
