"""Generated trees in the layouts of NIH ChestX-ray14 and CheXpert."""

import numpy as np
from PIL import Image

NIH_HEADER = (
    "Image Index,Finding Labels,Follow-up #,Patient ID,Patient Age,Patient Gender,View Position,"
    "OriginalImage[Width,Height],OriginalImagePixelSpacing[x,y]"
)
NIH_FINDINGS = [
    "Atelectasis",
    "Cardiomegaly",
    "Consolidation",
    "Edema",
    "Effusion",
    "Emphysema",
    "Fibrosis",
    "Hernia",
    "Infiltration",
    "Mass",
    "Nodule",
    "Pleural_Thickening",
    "Pneumonia",
    "Pneumothorax",
]
CHEXPERT_HEADER = (
    "Path,Sex,Age,Frontal/Lateral,AP/PA,No Finding,Enlarged Cardiomediastinum,Cardiomegaly,"
    "Lung Opacity,Lung Lesion,Edema,Consolidation,Pneumonia,Atelectasis,Pneumothorax,"
    "Pleural Effusion,Pleural Other,Fracture,Support Devices"
)


def picture(file, random, mode="L", side=8):
    file.parent.mkdir(parents=True, exist_ok=True)
    pixels = random.randint(256, size=(side, side), dtype=np.uint8)
    Image.fromarray(pixels).convert(mode).save(file)


def write_nih(root, patients=40, *, kaggle=False):
    """Two images a patient. Every fifth is healthy, and every fourth is on the test list."""
    random, folder = np.random.RandomState(0), root / "nih"
    lines, listed = [NIH_HEADER + "," * kaggle], []
    for patient in range(1, patients + 1):
        for visit in range(2):
            name = f"{patient:08}_{visit:03}.png"
            place = f"images_{patient % 12 + 1:03}/images" if kaggle else "images"
            picture(folder / place / name, random, "RGBA" if kaggle and visit else "L")
            found = [f for f in NIH_FINDINGS if random.rand() < 0.2 and patient % 5]
            labels = "|".join(found) or "No Finding"
            lines.append(f"{name},{labels},{visit},{patient},50,F,PA,8,8,0.14,0.14" + "," * kaggle)
            listed += [name] * (patient % 4 == 0)
    table = folder / ("Data_Entry_2017.csv" if kaggle else "Data_Entry_2017_v2020.csv")
    table.write_text("\n".join(lines) + "\n")
    (folder / "test_list.txt").write_text("\n".join(listed))
    return table


def write_chexpert(root, patients=40, *, layout="small", side=8):
    """A lateral view in study 2 and a frontal one in study 10. Patient 3 has no frontal view."""
    random, folder = np.random.RandomState(1), root / "chexpert"
    prefix = "CheXpert-v1.0-small" if layout == "small" else "CheXpert-v1.0"
    lines = {"train": [CHEXPERT_HEADER], "valid": [CHEXPERT_HEADER]}
    for patient in range(1, patients + 1):
        part = "valid" if patient > patients * 0.9 else "train"
        batch = f"CheXpert-v1.0 batch {patient % 3 + 2} (train {patient % 3 + 1})"
        home = {"small": f"{prefix}/{part}", "bare": part, "batches": batch}[layout]
        for study, view in ((10, "Lateral" if patient == 3 else "Frontal"), (2, "Lateral")):
            name = f"patient{patient:05}/study{study}/view1_{view.lower()}.jpg"
            picture(folder / home / name, random, side=side)
            cells = random.choice(["1.0", "0.0", "-1.0", ""], 14, p=[0.2, 0.2, 0.1, 0.5])
            lines[part].append(f"{prefix}/{part}/{name},Male,60,{view},,{','.join(cells)}")
    tables = {"small": prefix, "bare": "", "batches": "CheXpert-v1.0 batch 1 (validate & csv)"}
    (folder / tables[layout]).mkdir(exist_ok=True)
    for part, text in lines.items():
        (folder / tables[layout] / f"{part}.csv").write_text("\n".join(text) + "\n")
    return folder / tables[layout] / "train.csv"
