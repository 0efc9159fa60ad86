"""A tree of boxes, which serves every step for points and other objects alike."""
