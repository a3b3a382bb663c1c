"""The dashboard's pages. Their buttons and forms call the API."""
