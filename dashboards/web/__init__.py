"""The web application's pages: templates, static files and view models."""
