class Files:
    """A project's committed files, from paths and their texts."""

    def __init__(self, texts):
        self.texts = texts

    def names(self, folder):
        prefix = f"{folder}/" if folder else ""
        return {path.removeprefix(prefix).split("/")[0] for path in self.texts if path.startswith(prefix)}

    def text(self, path):
        return self.texts.get(path)
