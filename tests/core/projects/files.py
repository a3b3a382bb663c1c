class Files:
    """A project's committed files, from paths and their texts."""

    def __init__(self, texts):
        self._texts = self.paths = texts

    def names(self, folder):
        prefix = f"{folder}/" if folder else ""
        return {path.removeprefix(prefix).split("/")[0] for path in self._texts if path.startswith(prefix)}

    def text(self, path):
        return self._texts.get(path)

    def texts(self, paths):
        return [(path, self._texts[path]) for path in paths if path in self._texts]
