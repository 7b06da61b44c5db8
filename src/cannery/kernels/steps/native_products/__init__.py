"""Matrix products in one native loop, which reads narrow factors as they are stored and finishes each sum."""
