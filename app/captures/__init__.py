"""Asks agents for captures, and keeps and judges them."""
