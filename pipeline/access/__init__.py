"""The web application's credentials: access tokens, and the signed links in alerts."""
