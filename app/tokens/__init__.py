"""Lets an admin list, make, expire and revoke tokens."""
