"""`fwerbayes jointly`."""

from pathlib import Path
from typing import Any

import click

from fwerbayes.cli import fitting, modalities, options
from fwerbayes.cli.permute import PERMUTE, permute_keywords
from fwerbayes.errors import InputError


@click.command("jointly", cls=options.Command)
@options.OUTPUT
@fitting.model_options
@PERMUTE
@options.TEST
@options.RUN
def command(**given: Any) -> None:
    """Permutation inference over several modalities, as one family.

    IMAGES are NAME=FILES for each modality, such as fa='fa/*.nii.gz' area=area.csv. They share
    the table and the design. Each result is saved in a subfolder of its name.
    """
    from fwerbayes.permutation import permute_jointly
    from fwerbayes.results.folders import check_output, safe_names

    output = check_output(given["output"], given["overwrite"])
    options.read_atlas(given)
    models = modalities.fit_models(given)
    names, regions = [*models], {}
    for name in names:
        if text := modalities.one_of(name, "roi", modalities.files_of(name, names, given["roi"])):
            regions[name] = options.region(text)
    with options.run_keywords(given) as run:
        results = permute_jointly(models, **permute_keywords(given | {"roi": regions}), **run)
    for result, folder in zip(results.values(), safe_names(names), strict=True):
        own = {"output": Path(output, folder), "atlas": _atlas_for(result, given["atlas"])}
        options.finish(result, given | own)
        click.echo()


def _atlas_for(result: Any, atlas: Any) -> Any:
    """An atlas labels the modalities that it fits, and must not cost the others their results."""
    try:
        return atlas if atlas and atlas.regions(result.space) is not None else None
    except InputError as error:
        click.echo(f"Saved without labels: {error}", err=True)
        return None


modalities.for_each_model(command, "roi")
command.params = [option for option in command.params if option.name != "family"]
