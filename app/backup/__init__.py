"""Backs the database up, and moves it from SQLite to PostgreSQL."""
