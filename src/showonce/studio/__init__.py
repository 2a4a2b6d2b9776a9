"""The studio: a web page and an HTTP API over a project directory. It calls the library and holds no vision logic."""
