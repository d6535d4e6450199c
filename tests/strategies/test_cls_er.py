import copy

import torch
from torch.nn import functional as F
from toys import classes, close_to, mid_task, terms


def test_replayed_images_are_held_to_the_surer_average():
    learner, batch, (replay, _) = mid_task("cls_er")
    strategy, truth = learner.strategy, classes(replay)
    # Each average is the surer one for some of the images.
    strategy.plastic.load_state_dict(learner.net.state_dict())
    strategy.plastic.head.bias.data[truth[0]] += 5
    assert len(truth.unique()) > 1
    answers = [net.score(replay.images) for net in (learner.net, strategy.plastic)]
    targets = [
        max((logits[row] for logits in answers), key=lambda logits: logits.softmax(0)[label])
        for row, label in enumerate(truth)
    ]
    logits = strategy.working(torch.cat([batch.images, replay.images])).logits
    assert terms(learner, batch) == close_to(
        classification=F.cross_entropy(logits, classes(batch, replay)),
        consistency=0.15 * (logits[4:] - torch.stack(targets)).square().mean(),
    )


def test_each_average_follows_the_working_network_at_its_own_rate():
    rates = "strategy.plastic_rate=1.0", "strategy.stable_rate=1e-9", "strategy.decay=0.5"
    learner, _, _ = mid_task("cls_er", False, *rates)
    strategy = learner.strategy
    stable, plastic = copy.deepcopy((learner.net, strategy.plastic))
    learner.learn(torch.arange(4))
    assert learner.net.sha256() == stable.sha256()
    for name, now in strategy.plastic.named_parameters():
        expected = (plastic.get_parameter(name) + strategy.working.get_parameter(name)) / 2
        assert torch.allclose(now, expected, atol=1e-6)
