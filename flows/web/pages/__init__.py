"""The routes of the HTML pages. `dashboards/web/` has their templates."""
