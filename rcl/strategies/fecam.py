from dataclasses import dataclass
from typing import cast

import torch
from torch.nn import functional as F

from rcl.data.examples import Examples
from rcl.models.heads import HeadSpec
from rcl.models.heads.fitted import MahalanobisHead
from rcl.strategies.adapting import FirstTaskAdapter


@dataclass
class FeCAM(FirstTaskAdapter):
    """FeCAM (Goswami et al., 2023), as LAMDA-PILOT has it: a Mahalanobis distance per class."""

    shrinkage: float

    def head(self) -> HeadSpec:
        return HeadSpec("mahalanobis")

    def end_task(self, data: Examples) -> None:
        head, classes = cast(MahalanobisHead, self.net.head), data.labels.class_indices
        features = self.net.embed(data.images)
        for index in classes.unique().tolist():
            rows = features[classes == index].cpu().double()  # MPS has no doubles
            covariance = rows.T.cov(correction=int(len(rows) > 1))
            covariance.diagonal().add_(self.shrinkage)
            # The rows' correlations have one direction without variance.
            precision = torch.linalg.pinv(covariance.corrcoef(), rtol=1e-10, hermitian=True)
            head.precisions[index].copy_(precision.float())
            head.means[index].copy_(F.normalize(rows.mean(0), dim=0).float())
