"""Networks: one file a family, with shared blocks beside them."""
