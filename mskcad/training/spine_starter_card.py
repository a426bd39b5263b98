"""What the spine starter says of itself: its data, their credits, and where it fails."""

from mskcad.models.card import ModelCard, SegmenterCard

CREDITS = (
    "VerSe 2019 (CC BY-SA 4.0): Sekuboyina et al., doi:10.1016/j.media.2021.102166; Löffler et al., "
    "doi:10.1148/ryai.2020190138; Liebl et al., doi:10.1038/s41597-021-01060-0",
    "The Cancer Imaging Archive: Clark et al., doi:10.1007/s10278-013-9622-7",
    "HCC-TACE-Seg (CC BY 4.0), doi:10.7937/TCIA.5FNA-0924",
    "C4KC-KiTS (CC BY 3.0), doi:10.7937/TCIA.2019.IX49E8NX",
    "Pancreatic-CT-CBCT-SEG (CC BY 4.0), doi:10.7937/TCIA.ESHQ-4D90",
    "CT Colonography (CC BY 3.0), doi:10.7937/K9/TCIA.2015.NWTESAY1",
    "ACRIN-FLT-Breast (CC BY 3.0), doi:10.7937/K9/TCIA.2017.ol20zmxg",
    "TCGA-LIHC (CC BY 3.0), doi:10.7937/K9/TCIA.2016.IMMQW8UQ",
    "CPTAC-PDA (CC BY 4.0), doi:10.7937/K9/TCIA.2018.SC20FO18",
    "QIN Lung CT (CC BY 3.0), doi:10.7937/K9/TCIA.2015.NPGZYZBZ",
    "LungCT-Diagnosis (CC BY 3.0), doi:10.7937/K9/TCIA.2015.A6V7JIWX",
    "CMB-CRC (CC BY 4.0), doi:10.7937/DJG7-GZ87",
)

LICENCE_TEXT = "\n".join(
    [
        "This model is licensed under CC BY-SA 4.0: https://creativecommons.org/licenses/by-sa/4.0/",
        "It was trained on resampled and altered copies of scans from:",
        "",
        *(f"- {credit}" for credit in CREDITS),
        "",
    ]
)


def starter_card(segmenter: SegmenterCard, training_cases: tuple[str, ...]) -> ModelCard:
    """The card, still without scores."""
    return ModelCard(
        name="spine-starter",
        task="spine",
        segmenter=segmenter,
        trained_on="CT of VerSe and Cancer Imaging Archive patients, with painted disease. None has a known stenosis.",
        labelled_by="Body and canal: rule-derived from VerSe's vertebra labels, and model-labelled on the other scans. "
        "Dural sac: rule-derived. No expert drew a canal or sac.",
        licence="CC BY-SA 4.0",
        starter=True,
        caveat="Starter model: it learned from rule-derived and model-labelled outlines only. Check its outlines.",
        credits=CREDITS,
        known_failures=(
            "It has seen only painted stenosis, herniation, metal, myelography and osteoporosis, never real ones.",
            "At discs the canal is a blend of the bony rings above and below, and can miss the fat behind the sac.",
            "Where no fat surrounds the sac, its outline is little more than the canal less a rim.",
            "Where the sac is brighter than about 60 HU, as after contrast, it can be notched and read too small.",
            "In a noisy, low-dose scan the sac can be read too small.",
            "Under painted thick ligaments, facet overgrowth, screws or myelography, the sac is out by 16 to 18 mm².",
            "Outlines end anywhere from S2 down. The body can bridge the L5-S1 disc, and the canal can enter S1.",
            "In the sacrum the body can take in part of the foramina.",
            "The body ends in a straight cut across the pedicles. In slices over 5 mm thick, bodies can merge.",
            "It has seen no neck, no child and no spine after surgery.",
        ),
        training_cases=training_cases,
    )
