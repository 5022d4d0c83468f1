"""Controllers: their declaration, and the workers that run them."""
