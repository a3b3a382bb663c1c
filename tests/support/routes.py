from fastapi.routing import iter_route_contexts


def every_route(app):
    """Method, path and route for everything that the app serves, but for its static files."""
    for route in iter_route_contexts(app.routes):
        for method in sorted((route.methods or set()) - {"HEAD"}):
            yield method, route.path, route
