"""`fwerbayes randomise`: FSL's flags and file names, translated onto `fit` and `permute`."""

from collections.abc import Sequence
from typing import Any, NoReturn

import click

from fwerbayes.cli import options, run_command
from fwerbayes.cli.options import Group
from fwerbayes.errors import InputError

_UNSUPPORTED = (
    *("--twopass", "--film", "--norcmask", "--skipTo", "--detectNull"),
    *("--permOut", "--confoundMethod", "--multiVariate", "--lowram", "--debug", "-Q", "-U"),
)


def _refuse(context: click.Context, parameter: click.Parameter, value: str | None) -> None:
    if value is not None:
        raise InputError(
            f"{parameter.opts[0]} is not supported. Leave it out, or use FSL for this analysis."
        )


def _flag(flag: str, name: str, text: str) -> Any:
    return click.option(flag, name, is_flag=True, help=text)


def _file(flag: str, name: str, text: str, required: bool = False) -> Any:
    return click.option(flag, name, metavar="FILE", help=text, required=required)


def _number(flag: str, name: str, text: str) -> Any:
    return click.option(flag, name, type=float, metavar="X", help=text)


_FLAGS = Group(
    "FSL's flags",
    _file("-i", "input", "The 4D input.", required=True),
    click.option("-o", "root", metavar="ROOT", required=True, help="How output names start."),
    _file("-m", "mask", "A mask, which holds the voxels above 0.5."),
    _file("-d", "design", "The design matrix."),
    _file("-t", "t_contrasts", "The t contrasts."),
    _file("-f", "f_tests", "The F tests."),
    _file("-e", "blocks", "The exchangeability blocks."),
    click.option("--vxl", metavar="N,...", help="The design's columns that vary by voxel, from 1."),
    click.option("--vxf", metavar="FILE,...", help="A 4D image for each of those columns."),
    _flag("-1", "one_sample", "Flip signs; with no design, test the mean."),
    _flag("-D", "demean", "Demean the data and the design."),
    _flag("--fonly", "f_only", "Run only the F tests."),
    _flag("--permuteBlocks", "whole_blocks", "Move whole blocks, or flip them with -1."),
    _number("-v", "smoothing", "Smooth the variance of t with this sigma in mm."),
    click.option(
        "-n", "count", type=click.IntRange(0), default=5000, help="Shuffles; 0 for all.  [5000]"
    ),
    _flag("-q", "only_count", "Print the number of distinct shuffles and exit."),
    _flag("-x", "voxel", "Voxel-wise inference."),
    _number("-c", "t_extent", "Cluster extent for t, at this threshold."),
    _number("-C", "t_mass", "Cluster mass for t, at this threshold."),
    _number("-F", "f_extent", "Cluster extent for F, at this threshold."),
    _number("-S", "f_mass", "Cluster mass for F, at this threshold."),
    _flag("-T", "tfce", "TFCE."),
    _flag("--T2", "tfce_2d", "TFCE for skeletons: H = 2, E = 1, C = 26, whatever --tfce_* say."),
    _number("--tfce_H", "tfce_h", "TFCE's exponent of height.  [2]"),
    _number("--tfce_E", "tfce_e", "TFCE's exponent of extent.  [0.5]"),
    _number("--tfce_C", "tfce_c", "TFCE's neighbours: 6, 18 or 26.  [6]"),
    _number("--tfce_D", "tfce_d", "TFCE's step.  [the observed maximum / 100]"),
    _flag("-R", "raw", "Write the TFCE scores and the clusters' sizes and masses."),
    _flag("--uncorrp", "uncorrected", "Write uncorrected 1 - p for voxels and TFCE."),
    _flag("-N", "nulls", "Write the null maxima."),
    _flag("-P", "shuffles", "Write the shuffles."),
    _flag("--glm_output", "glm", "Write the estimates, contrasts and variances."),
    _flag("--quiet", "quiet", "Print nothing."),
    _flag("--no-screen", "no_screen", "Take copies, masks and other units among the volumes."),
    _flag("-V", "verbose", "Has no effect."),
    *(
        click.option(
            flag, is_flag=False, flag_value="", hidden=True, callback=_refuse, is_eager=True
        )
        for flag in _UNSUPPORTED
    ),
)


@click.command("randomise", context_settings={"help_option_names": ["-h", "--help"]})
@_FLAGS
@options.RUN
def command(**given: Any) -> None:
    """A drop-in for FSL's randomise.

    As in FSL, each contrast is one-sided and corrected on its own, and p maps hold 1 - p.
    """
    from fwerbayes.fsl import randomise

    with options.run_keywords(given) as run:
        if given["quiet"]:
            run["progress"] = False
        randomise(given, run, click.echo)


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """The executable `fwerbayes-randomise`."""
    run_command(command, arguments)
