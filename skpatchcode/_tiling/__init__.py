"""Where patches lie in an image, and how they are cut out and averaged back."""
