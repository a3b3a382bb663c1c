"""`NAME.dawnrun.md`: a whole automation, with the API's fields as frontmatter and the prompt as the body."""

SUFFIX = ".dawnrun.md"
