"""The result of any of the three kinds of inference, as users hold it."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from fwerbayes.results import maps, netcdf, notebook, saving, summary, tables
from fwerbayes.results.findings import Findings

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Result(Findings):
    """What `permute`, `correct` and `posterior` return. Print it for a summary.

    Attributes
    ----------
    dataset : xarray.Dataset
        The numbers. Each variable's ``long_name`` says what it holds.
    space : Space
        Where the elements are.
    deciding : str
        The correction that decides what survives wherever none is named.

    Examples
    --------
    >>> import fwerbayes as fb
    >>> result = fb.correct(fb.fit([[9.0, 0.0], [9.1, 1.0], [9.2, -1.0]]))
    >>> result.contrasts, result.deciding
    (['c1'], 'p_fwe_peak')
    """

    def img(self, name: str, contrast: int | str = 0) -> Any:
        """A map in the input's format, whose header says what it holds.

        Parameters
        ----------
        name : str
            One of `maps`; ``"neglog10_"`` and a p map's name; or ``"coverage"``.
        contrast : int or str
            A position or a name.

        Returns
        -------
        image
            A nibabel or nilearn image, a Series for a table of measures, or a matrix for a
            connectome. Outside the mask, a p map holds 1, and most others 0.

        Examples
        --------
        >>> import fwerbayes as fb
        >>> result = fb.correct(fb.fit("data/study/sub-*_con.nii.gz"))
        >>> result.img("stat").header.get_intent()
        ('t test', (23.0,), 'stat')
        """
        return maps.make_map(self, name, self.position(contrast)).image

    def thresholded(self, name: str | None = None, contrast: int | str = 0) -> Any:
        """The statistic where it survives, and 0 elsewhere.

        Parameters
        ----------
        name : str, optional
            The correction; by default the one that decides.
        contrast : int or str
            A position or a name.

        Returns
        -------
        image
            In the input's format.

        Examples
        --------
        >>> import fwerbayes as fb
        >>> result = fb.correct(fb.fit([[9.0, 0.0], [9.1, 1.0], [9.2, -1.0]]))
        >>> result.thresholded().round().tolist()
        [158.0, 0.0]
        """
        name = self.deciding if name is None else name
        return maps.thresholded_map(self, name, self.position(contrast)).image

    def clusters(self, by: str | None = None, *, atlas: Any = None) -> pd.DataFrame:
        """A row for each connected set of survivors of one correction, with its highest peak.

        Parameters
        ----------
        by : str, optional
            The correction, such as "p_fwe_voxel"; by default the one that decides. "cluster"
            lists every cluster above the forming threshold.
        atlas : optional
            A label image on any grid, named by a BIDS ``.tsv`` or FSL's XML beside it, or as a
            pair (image, names); FSL's XML itself; a nilearn atlas; or a FreeSurfer annotation or
            a GIFTI or CIFTI label file, or a pair of them (left, right). It adds the peak's
            ``label``, and ``regions`` with the cluster's share of each.

        Returns
        -------
        pandas.DataFrame
            ``correction`` names `by`. A map's column holds its value at the peak, and
            ``cluster_min_p`` the cluster's smallest p. The columns from ``formed_size`` on
            belong to the cluster at the forming threshold in which the peak lies.

        Examples
        --------
        >>> import fwerbayes as fb
        >>> result = fb.correct(fb.fit("data/study/sub-*_con.nii.gz"))
        >>> bool(result.clusters()["size"].sum() == result.survivors().sum())
        True
        """
        return tables.cluster_table(self, by, atlas)

    def peaks(
        self, by: str | None = None, *, atlas: Any = None, min_distance: float = 8
    ) -> pd.DataFrame:
        """A row for each local maximum in the clusters of `clusters`.

        Parameters
        ----------
        by, atlas
            As for `clusters`.
        min_distance : float
            In mm. A maximum is left out if a higher one of its cluster is listed nearer than
            this, as in SPM.

        Returns
        -------
        pandas.DataFrame
            The columns of `clusters`, and ``peak``, which counts from 1 in each cluster.

        Examples
        --------
        >>> import fwerbayes as fb
        >>> result = fb.correct(fb.fit("data/study/sub-*_con.nii.gz"))
        >>> len(result.peaks().query("peak == 1")) == len(result.clusters())
        True
        """
        return tables.peak_table(self, by, atlas, min_distance)

    def edges(self, by: str | None = None) -> pd.DataFrame:
        """A row for each edge of a connectome that survives.

        Parameters
        ----------
        by : str, optional
            As for `clusters`.

        Returns
        -------
        pandas.DataFrame
            The columns of `clusters`, with each edge's own values. ``cluster`` numbers its
            network, and ``region_1`` and ``region_2`` are its ends.

        Examples
        --------
        >>> import numpy as np, fwerbayes as fb
        >>> data = np.random.default_rng(0).normal(size=(12, 5, 5))
        >>> data[:, 1, 3] += 5
        >>> result = fb.correct(fb.fit(data + data.mT))
        >>> result.edges()[["region_1", "region_2"]].values.tolist()
        [[1, 3]]
        """
        return tables.edge_table(self, by)

    def plot(
        self, name: str | None = None, contrast: int | str = 0, *, background: Any = "auto"
    ) -> "Figure":
        """One figure for a paper, a journal's column wide: what one correction lets survive.

        Parameters
        ----------
        name : str, optional
            The correction; by default the one that decides. Another map, such as "effect", is
            drawn whole.
        contrast : int or str
            A position or a name.
        background : optional
            For volumes, an anatomical image, or None for the mask. "auto" takes the MNI
            template for data in that space.

        Returns
        -------
        matplotlib.figure.Figure
            Slices through the peaks, views of the surface, or a matrix of the measures.

        Examples
        --------
        >>> import fwerbayes as fb
        >>> figure = fb.correct(fb.fit("data/study/sub-*_con.nii.gz")).plot()
        >>> figure.savefig("figure.pdf")
        """
        # Importing matplotlib and nilearn's plotting takes longer than a small analysis.
        from fwerbayes.results.plotting import plot_survivors

        name = self.deciding if name is None else name
        return plot_survivors(self, name, self.position(contrast), background)

    def save(
        self, folder: str | os.PathLike[str], *, overwrite: bool = False, atlas: Any = None
    ) -> Path:
        """Write result.nc, the maps, the tables and the summary.

        Parameters
        ----------
        folder : path
            A new or empty folder. It may hold a checkpoint.
        overwrite : bool
            Replace an earlier analysis in that folder, whole. Other files stay.
        atlas : optional
            Labels for the tables, as for `clusters`.

        Returns
        -------
        pathlib.Path
            The folder.

        Examples
        --------
        >>> import fwerbayes as fb
        >>> fb.correct(fb.fit("data/study/sub-*_con.nii.gz")).save("saved").name
        'saved'
        """
        with saving.replacing(folder, overwrite) as scratch:
            saving.write_result(self, scratch, atlas)
        return Path(folder).expanduser()

    def __repr__(self) -> str:
        return summary.summary(self)

    def _repr_html_(self) -> str:
        return notebook.as_html(self)


def load(source: str | os.PathLike[str]) -> Result:
    """Open a result that this or an earlier release saved.

    Parameters
    ----------
    source : path
        Its folder, or its result.nc.

    Returns
    -------
    Result

    Examples
    --------
    >>> import fwerbayes as fb
    >>> folder = fb.correct(fb.fit("data/study/sub-*_con.nii.gz")).save("kept")
    >>> fb.load(folder).method
    'classical'
    """
    return Result(*netcdf.read(source))
