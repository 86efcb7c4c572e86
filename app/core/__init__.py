"""What all features share: settings, the database, errors and the web application."""
