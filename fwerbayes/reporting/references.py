"""The papers behind the methods, by the name that the text cites."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Sentence:
    """`text` has no full stop, so that the citations can follow it."""

    text: str
    references: tuple[str, ...] = ()

    def __str__(self) -> str:
        cited = f" ({'; '.join(self.references)})" if self.references else ""
        return f"{self.text}{cited}."


REFERENCES = {
    "Bell and McCaffrey, 2002": "Bell RM, McCaffrey DF (2002). Bias reduction in standard errors "
    "for linear regression with multi-stage samples. Survey Methodology 28:169-181.",
    "Benjamini and Hochberg, 1995": "Benjamini Y, Hochberg Y (1995). Controlling the false "
    "discovery rate: a practical and powerful approach to multiple testing. Journal of the Royal "
    "Statistical Society B 57:289-300.",
    "Benjamini and Yekutieli, 2001": "Benjamini Y, Yekutieli D (2001). The control of the false "
    "discovery rate in multiple testing under dependency. Annals of Statistics 29:1165-1188.",
    "Bolin and Lindgren, 2015": "Bolin D, Lindgren F (2015). Excursion and contour uncertainty "
    "regions for latent Gaussian models. Journal of the Royal Statistical Society B 77:85-106.",
    "Bullmore et al., 1999": "Bullmore ET, Suckling J, Overmeyer S, Rabe-Hesketh S, Taylor E, "
    "Brammer MJ (1999). Global, voxel, and cluster tests, by theory and permutation, for a "
    "difference between two groups of structural MR images of the brain. IEEE Transactions on "
    "Medical Imaging 18:32-42.",
    "Chumbley and Stephan": "Chumbley J, Stephan K. A Bayesian take on the family-wise error rate. "
    "Manuscript.",
    "Chumbley et al., 2010": "Chumbley J, Worsley K, Flandin G, Friston K (2010). Topological FDR "
    "for neuroimaging. NeuroImage 49:3057-3064.",
    "De Santis et al., 2025": "De Santis R, Goeman JJ, Hemerik J, Davenport S, Finos L (2025). "
    "Inference in generalized linear models with robustness to misspecified variances. Journal of "
    "the American Statistical Association. doi:10.1080/01621459.2025.2491775.",
    "Dunn, 1961": "Dunn OJ (1961). Multiple comparisons among means. Journal of the American "
    "Statistical Association 56:52-64.",
    "Efron and Tibshirani, 1993": "Efron B, Tibshirani RJ (1993). An Introduction to the "
    "Bootstrap. New York: Chapman & Hall.",
    "Freedman and Lane, 1983": "Freedman D, Lane D (1983). A nonstochastic interpretation of "
    "reported significance levels. Journal of Business & Economic Statistics 1:292-298.",
    "Friston and Penny, 2003": "Friston KJ, Penny W (2003). Posterior probability maps and SPMs. "
    "NeuroImage 19:1240-1249.",
    "Friston et al., 1994": "Friston KJ, Worsley KJ, Frackowiak RSJ, Mazziotta JC, Evans AC "
    "(1994). Assessing the significance of focal activations using their spatial extent. Human "
    "Brain Mapping 1:210-220.",
    "Friston et al., 1996": "Friston KJ, Holmes A, Poline JB, Price CJ, Frith CD (1996). Detecting "
    "activations in PET and fMRI: levels of inference and power. NeuroImage 4:223-235.",
    "Hemerik et al., 2020": "Hemerik J, Goeman JJ, Finos L (2020). Robust testing in generalized "
    "linear models by sign flipping score contributions. Journal of the Royal Statistical Society "
    "B 82:841-864.",
    "Holm, 1979": "Holm S (1979). A simple sequentially rejective multiple test procedure. "
    "Scandinavian Journal of Statistics 6:65-70.",
    "Knapp and Hartung, 2003": "Knapp G, Hartung J (2003). Improved tests for a random effects "
    "meta-regression with a single covariate. Statistics in Medicine 22:2693-2710.",
    "Nichols and Holmes, 2002": "Nichols TE, Holmes AP (2002). Nonparametric permutation tests for "
    "functional neuroimaging: a primer with examples. Human Brain Mapping 15:1-25.",
    "Nichols et al., 2005": "Nichols T, Brett M, Andersson J, Wager T, Poline JB (2005). Valid "
    "conjunction inference with the minimum statistic. NeuroImage 25:653-660.",
    "Rosenblatt et al., 2018": "Rosenblatt JD, Finos L, Weeda WD, Solari A, Goeman JJ (2018). "
    "All-resolutions inference for brain imaging. NeuroImage 181:786-796.",
    "Smith and Nichols, 2009": "Smith SM, Nichols TE (2009). Threshold-free cluster enhancement: "
    "addressing problems of smoothing, threshold dependence and localisation in cluster inference. "
    "NeuroImage 44:83-98.",
    "Smyth, 2004": "Smyth GK (2004). Linear models and empirical Bayes methods for assessing "
    "differential expression in microarray experiments. Statistical Applications in Genetics and "
    "Molecular Biology 3:Article 3.",
    "Stephens, 2017": "Stephens M (2017). False discovery rates: a new deal. Biostatistics "
    "18:275-294.",
    "Viechtbauer, 2005": "Viechtbauer W (2005). Bias and efficiency of meta-analytic variance "
    "estimators in the random-effects model. Journal of Educational and Behavioral Statistics "
    "30:261-293.",
    "Westfall and Young, 1993": "Westfall PH, Young SS (1993). Resampling-Based Multiple Testing: "
    "Examples and Methods for p-Value Adjustment. New York: Wiley.",
    "Winkler et al., 2014": "Winkler AM, Ridgway GR, Webster MA, Smith SM, Nichols TE (2014). "
    "Permutation inference for the general linear model. NeuroImage 92:381-397.",
    "Winkler et al., 2015": "Winkler AM, Webster MA, Vidaurre D, Nichols TE, Smith SM (2015). "
    "Multi-level block permutation. NeuroImage 123:253-268.",
    "Winkler et al., 2016": "Winkler AM, Webster MA, Brooks JC, Tracey I, Smith SM, Nichols TE "
    "(2016). Non-parametric combination and related permutation tests for neuroimaging. Human "
    "Brain Mapping 37:1486-1511.",
    "Worsley et al., 1996": "Worsley KJ, Marrett S, Neelin P, Vandal AC, Friston KJ, Evans AC "
    "(1996). A unified statistical approach for determining significant signals in images of "
    "cerebral activation. Human Brain Mapping 4:58-73.",
    "Zalesky et al., 2010": "Zalesky A, Fornito A, Bullmore ET (2010). Network-based statistic: "
    "identifying differences in brain networks. NeuroImage 53:1197-1207.",
}
