"""The names of substitution models, which both partition files and `Likelihood` know."""

import re

# For AC, AG, AT, CG, CT and GT, which exchangeability each has. Class 0 has the rate 1.
# Each family has a name with equal frequencies, and one with frequencies of its own.
DNA_FAMILIES = {
    ("JC", "F81"): (0, 0, 0, 0, 0, 0),
    ("K80", "HKY"): (0, 1, 0, 0, 1, 0),
    ("TNe", "TN"): (0, 1, 0, 0, 2, 0),
    ("K81", "K81u"): (0, 1, 2, 2, 1, 0),
    ("TPM2", "TPM2u"): (1, 2, 1, 0, 2, 0),
    ("TPM3", "TPM3u"): (1, 2, 0, 1, 2, 0),
    ("TIMe", "TIM"): (0, 1, 2, 2, 3, 0),
    ("TIM2e", "TIM2"): (1, 2, 1, 0, 3, 0),
    ("TIM3e", "TIM3"): (1, 2, 0, 1, 3, 0),
    ("TVMe", "TVM"): (1, 2, 3, 4, 2, 0),
    ("SYM", "GTR"): (1, 2, 3, 4, 5, 0),
}
PROTEIN_MATRICES = ("LG", "WAG", "JTT", "mtREV", "cpREV", "Dayhoff", "mtMAM")
DATATYPES = {
    **{name: "dna" for pair in DNA_FAMILIES for name in pair},
    **dict.fromkeys((*PROTEIN_MATRICES, "Poisson"), "protein"),
    "Mk": "standard",
}
DEFAULT_MODELS = {"dna": "GTR+G", "protein": "LG+G", "standard": "Mkv+G"}
# By upper-case spelling, with those of IQ-TREE and RAxML-NG.
SPELLINGS = {name.upper(): name for name in DATATYPES} | {
    **{"JC69": "JC", "K2P": "K80", "HKY85": "HKY", "MKV": "Mk", "MTREV24": "mtREV"},
    **{"TN93": "TN", "TRN": "TN", "TN93EF": "TNe", "TRNEF": "TNe", "TNEF": "TNe"},
    **{"K3P": "K81", "TPM1": "K81", "K3PU": "K81u", "K81UF": "K81u", "TPM1UF": "K81u"},
    **{"TPM2UF": "TPM2u", "TPM3UF": "TPM3u", "TIMEF": "TIMe", "TIM1UF": "TIM", "TVMEF": "TVMe"},
    **{"TIM2UF": "TIM2", "TIM3UF": "TIM3", "TIM2EF": "TIM2e", "TIM3EF": "TIM3e"},
    **{"TIM1": "TIM", "TIM1EF": "TIMe"},
}
# What a partition file may say in place of a model.
_DATATYPE_WORDS = {
    **dict.fromkeys(("DNA", "DNAX", "DNAF", "NT"), "dna"),
    **dict.fromkeys(("AA", "PROT", "PROTEIN", "AUTO"), "protein"),
    **dict.fromkeys(("BIN", "BINX", "MULTI", "MORPH", "STANDARD"), "standard"),
}


def spelled_out(word: str) -> str:
    """RAxML writes WAG+F as WAGF, and WAG+FO as WAGX."""
    if word not in SPELLINGS and DATATYPES.get(SPELLINGS.get(word[:-1], "")) == "protein":
        return word[:-1] + {"F": "+F", "X": "+FO"}.get(word[-1], word[-1])
    return word


def datatype_of(label: str) -> str | None:
    """The data that a partition file's model or datatype is for; None if it is unknown."""
    word = spelled_out(re.split(r"[+{]", label.strip().upper())[0]).partition("+")[0]
    return _DATATYPE_WORDS.get(word) or DATATYPES.get(SPELLINGS.get(word, ""))


def names_a_model(label: str) -> bool:
    """Whether a label asks for more than a datatype. If that is unknown, likelihood refuses it."""
    return bool(label) and label.upper() not in _DATATYPE_WORDS
