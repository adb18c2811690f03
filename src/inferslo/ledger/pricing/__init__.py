"""What a request costs at the user's prices or a vendor's."""
