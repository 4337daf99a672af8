"""Running untrusted submissions and scoring them."""
