"""A hook for MkDocs. It adds the README as the home page, and the files that pages link to."""

from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]


def on_files(files: Files, config: MkDocsConfig) -> Files:
    home = (ROOT / "README.md").read_text("utf-8").replace("](docs/", "](").replace('"docs/', '"')
    files.append(File.generated(config, "index.md", content=home))
    for path in (ROOT / "LICENSE", *ROOT.glob("examples/*.*")):
        name = path.relative_to(ROOT).as_posix()
        files.append(File.generated(config, name, abs_src_path=str(path)))
    return files


def on_page_markdown(markdown: str, **_: object) -> str:
    return markdown.replace("](../examples/", "](examples/")
