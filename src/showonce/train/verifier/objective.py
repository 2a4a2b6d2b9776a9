"""One training step's forward pass: render a batch of parts, label it, and add up the four networks' losses."""

from __future__ import annotations

import torch
from torch import Tensor

from showonce.nets.verifier_geometry import ALIGNER_PX, CLASSIFIER_PX
from showonce.train.verifier import losses
from showonce.train.verifier.labels import label_views, sample_wrong_pose
from showonce.train.verifier.networks import VerifierNetworks
from showonce.train.verifier.rendering import render_views
from showonce.train.verifier.sampling import TAUGHT, Sampler, select_view
from showonce.train.verifier.scene import build_scene
from showonce.train.verifier.specimens import Specimens
from showonce.train.verifier.teaching import make_taught_view


def compute_loss(
    networks: VerifierNetworks, specimens: Specimens[Tensor], generator: torch.Generator
) -> tuple[Tensor, losses.Figures]:
    sampler = Sampler(len(specimens.seed), generator)
    scene = build_scene(specimens, sampler)
    rendered = render_views(scene, sampler)
    taught = make_taught_view(specimens, scene, rendered, sampler)
    views = label_views(scene, rendered, taught, sampler)
    image, region_mask, expected = taught.make_segmenter_sample()
    with torch.autocast(sampler.device.type, torch.bfloat16, sampler.device.type == "cuda"):
        logits = networks.segmenter(image, region_mask)
    logits = logits.float()
    mask = taught.choose_mask(logits.detach(), sampler)
    batch = losses.Batch(scene, views, taught, mask, sample_wrong_pose(specimens, scene, taught, sampler), sampler)
    results = [
        losses.compute_segmenter_loss(logits, expected, select_view(views.is_usable, TAUGHT).float()),
        losses.compute_locator_loss(networks.locator, batch),
        losses.compute_comparator_loss(networks.aligner, ALIGNER_PX, batch),
        losses.compute_comparator_loss(networks.classifier, CLASSIFIER_PX, batch),
    ]
    figures = {name: value.detach() for _, each in results for name, value in each.items()}
    return torch.stack([loss for loss, _ in results]).sum(), figures
