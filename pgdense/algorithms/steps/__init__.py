"""The steps that several algorithms share, or that follow all of them."""
