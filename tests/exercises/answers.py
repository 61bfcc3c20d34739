"""Answers as students write them: for each exercise, right ones, and wrong ones with a hint's gist.

An answer is the body of the exercise's function. `device` is the notebook's own variable.
"""

from typing import NamedTuple


class Answers(NamedTuple):
    arguments: str
    right: list[str]
    wrong: dict[str, str]


def varied(arguments, right, *changes, **wrong):
    """Each change (old, new, gist) makes a wrong answer from the first right one."""
    assert all(old in right[0] for old, _, _ in changes)
    changed = {right[0].replace(old, new): gist for old, new, gist in changes}
    return Answers(arguments, right, changed | {body: gist for gist, body in wrong.items()})


ANSWERS = {}

ANSWERS["01", "attack"] = varied(
    "x, y, w, lam",
    [
        "return x - lam * y[:, None] * np.sign(w)",
        "return np.array([row - lam * label * np.sign(w) for row, label in zip(x, y)])",
        "return x + np.where(np.outer(y, w) > 0, -lam, lam) * (w != 0)",
    ],
    ("x - lam", "x + lam", "helps"),
    ("np.sign(w)", "w", "sign"),
    ("y[:, None] * ", "", "label"),
    ("[:, None]", "", "ValueError"),
    copy="x -= lam * np.outer(y, np.sign(w))\nreturn x",
)
ANSWERS["01", "robust_accuracy"] = varied(
    "eta, lam, d",
    [
        "return stats.norm.cdf((eta - lam) * d**0.5)",
        "return stats.norm.sf(0, eta - lam, 1 / np.sqrt(d))",
        "return (1 + math.erf((eta - lam) * math.sqrt(d / 2))) / 2",
    ],
    ("d**0.5", "d", "variance"),
    ("eta - lam", "eta", "no attack"),
    ("return", "return 1 -", "error rate"),
    ("return", "return 100 *", "fraction"),
)
ANSWERS["01", "adversarial_loss"] = varied(
    "x, y, w, lam",
    [
        "return np.log1p(np.exp(-(y * (x @ w) - lam * abs(w).sum()))).mean()",
        "return np.logaddexp(0, -y * ((x - lam * np.outer(y, np.sign(w))) @ w)).mean()",
        """
        margins = [b * a.dot(w) - lam * np.linalg.norm(w, 1) for a, b in zip(x, y)]
        return sum(math.log(1 + math.exp(-it)) for it in margins) / len(x)
        """,
    ],
    ("abs(w).sum()", "np.linalg.norm(w)", "ord=1"),
    ("abs(w)", "w", "absolute"),
    (".mean()", ".sum()", "mean"),
    (".mean()", "", "one number"),
)
ANSWERS["02", "cross_entropy"] = varied(
    "logit, t",
    [
        "return -(t * np.log(sigmoid(logit)) + (1 - t) * np.log(1 - sigmoid(logit)))",
        "return np.logaddexp(0, logit) - t * logit",
        "return t * np.log1p(np.exp(-logit)) + (1 - t) * np.log1p(np.exp(logit))",
    ],
    ("return -", "return ", "sign"),
    (" + (1 - t) * np.log(1 - sigmoid(logit))", "", "second term"),
    ("(logit)))", "(logit))).mean()", "shape"),
    ("sigmoid(logit)", "sigmoid(-logit)", "t goes with"),
)
ANSWERS["02", "worst_corner"] = varied(
    "z, w, t, lam",
    [
        """
        corners = [z + move for move in product([-lam, lam], repeat=len(z))]
        return max(corners, key=lambda corner: cross_entropy(corner @ w, t))
        """,
        """
        corners = z + lam * np.array(list(product([1, -1], repeat=len(z))))
        return corners[np.argmax(cross_entropy(corners @ w, t))]
        """,
        "return z + lam * np.sign((sigmoid(z @ w) - t) * w)",
    ],
    ("max(", "min(", "lowest"),
    ("w, t)", "w, 0.5)", "Use t"),
    ("w, t))", "w, t)) - z", "Add it to z"),
    ("w, t))", "w, t)).tolist()", "NumPy array"),
)
ANSWERS["02", "slope"] = varied(
    "z, w, t, k",
    [
        """
        raised = w.copy()
        raised[k] += 1e-4
        return (cross_entropy(z @ raised, t) - cross_entropy(z @ w, t)) / 1e-4
        """,
        "return (cross_entropy(z @ w + z[k] / 99, t) - cross_entropy(z @ w - z[k] / 99, t)) * 49.5",
        "return float((sigmoid(z @ w) - t) * z[k])",
    ],
    ("w.copy()", "w", "copy"),
    ("raised[k]", "raised", "alone"),
    (" / 1e-4", "", "Divide"),
    ("/ 1e-4", "/ -1e-4", "sign"),
)
OOD_SAMPLE = """
        rng = np.random.default_rng(3)
        q = np.where(rng.random(20_000) < model.p_plus, 1, -1)
        z = rng.normal(np.outer(q, [0, model.kappa]), [model.sigma1, model.sigma2])
        errors = sigmoid(z @ [model.w1, model.w2]) - model.t
        """
ANSWERS["03", "gradients"] = varied(
    "model",
    [
        OOD_SAMPLE + "return (errors[:, None] * z).mean(axis=0)",
        OOD_SAMPLE + "return np.mean(errors * z[:, 0]), np.mean(errors * z[:, 1])",
        OOD_SAMPLE + "return list(z.T @ errors / len(z))",
    ],
    ("model.t", "0.5", "Take t"),
    ("return (", "return -(", "sign"),
    ("axis=0", "axis=1", "shape"),
    ("axis=0)", "axis=0)[::-1]", "first"),
)
ANSWERS["03", "pull"] = varied(
    "t, p_plus, kappa",
    [
        "return (0.5 - t) * kappa * (2 * p_plus - 1)",
        "return (1 / 2 - t) * (p_plus * kappa - (1 - p_plus) * kappa)",
        "return np.dot([p_plus, 1 - p_plus], [kappa, -kappa]) * (0.5 - t)",
    ],
    ("0.5 - t", "t - 0.5", "sign"),
    ("(2 * p_plus - 1)", "p_plus", "−1"),
    ("kappa * ", "", "multiply by κ"),
    ("return ", "", "return"),
)
ANSWERS["03", "oat_gradient"] = varied(
    "w, z, y, z_ood, alpha",
    [
        """
        target = z.T @ (sigmoid(z @ w) - (y == 1)) / len(z)
        return target + alpha * z_ood.T @ (sigmoid(z_ood @ w) - 0.5) / len(z_ood)
        """,
        """
        mean = lambda z, t: ((sigmoid(z @ w) - t)[:, None] * z).mean(0)
        return mean(z, np.where(y > 0, 1, 0)) + alpha * mean(z_ood, 0.5)
        """,
        """
        target = np.mean([-b * sigmoid(-b * a @ w) * a for a, b in zip(z, y)], axis=0)
        return target + alpha * np.mean([np.tanh(a @ w / 2) / 2 * a for a in z_ood], axis=0)
        """,
    ],
    ("(y == 1)", "y", "probability"),
    ("alpha * ", "", "by α"),
    (" - 0.5", "", "½"),
    ("len(z_ood)", "len(z)", "each set by itself"),
    NumPy="""
        mean = lambda z, t: (sigmoid(z @ w) - t) @ z / len(z)
        return tuple(mean(z, y > 0) + alpha * mean(z_ood, 0.5))
        """,
)
ANSWERS["04", "oat_loss"] = varied(
    "model, images, labels, ood_images, alpha, attack=None",
    [
        """
        n, K = labels.shape
        t = torch.cat([labels, torch.ones(len(ood_images), K, device=labels.device) / K])
        x = torch.cat([images, ood_images])
        x = attack(model, x, t) if attack else x
        logits = model(x)
        loss = F.cross_entropy(logits[:n], t[:n]) + alpha * F.cross_entropy(logits[n:], t[n:])
        return loss / 2
        """,
        """
        uniform = torch.full((len(ood_images), 3), 1 / 3).to(device)
        if attack is not None:  # In eval mode, attacking each half apart changes nothing.
            images, ood_images = attack(model, images, labels), attack(model, ood_images, uniform)
        ood, target = model(torch.cat([ood_images, images])).split([len(ood_images), len(images)])
        return 0.5 * F.cross_entropy(target, labels) + alpha / 2 * F.cross_entropy(ood, uniform)
        """,
        """
        x = torch.vstack([images, ood_images])
        t = labels.new_full((len(x), labels.size(1)), 1 / labels.size(1))
        t[: len(labels)] = labels
        if attack:
            x = attack(model.eval(), x, t)
        losses = -(t * model.train()(x).log_softmax(1)).sum(1)
        return (losses[: len(labels)].mean() + alpha * losses[len(labels) :].mean()) / 2
        """,
    ],
    ("model(x)", "torch.cat([model(x[:n]), model(x[n:])])", "once"),
    (
        "attack(model, x, t)",
        "torch.cat([attack(model, images, labels), ood_images])",
        "OOD images too",
    ),
    ("model(x)", "model(x).softmax(1)", "softmax"),
    ("loss / 2", "loss", "α/2"),
    ("loss / 2", "loss.item() / 2", "gradient"),
    ("logits[n:]", "logits[n:].detach()", "gradient"),
    (", device=labels.device", "", "GPU"),
    ("labels.shape", "model(images).shape", "once"),
    ("model(x)", "model.eval()(x)", "eval mode"),
)
ANSWERS["04", "train"] = varied(
    "model, batches, alpha, attack=None",
    [
        """
        optimiser = torch.optim.SGD(model.parameters(), 0.05, 0.9)
        model.train()
        for batch in batches:
            optimiser.zero_grad()
            oat_loss(model, *batch, alpha, attack).backward()
            optimiser.step()
        return model.eval()
        """,
        """
        sgd = torch.optim.SGD(model.to(device).parameters(), lr=0.05, momentum=0.9)
        for x, t, ood in batches:
            oat_loss(model.train(), x.to(device), t, ood, alpha=alpha, attack=attack).backward()
            sgd.step()
            sgd.zero_grad()
        model.eval()
        return model
        """,
        """
        weights = list(model.train().parameters())
        speeds = [torch.zeros_like(it) for it in weights]
        for batch in batches:
            slopes = torch.autograd.grad(oat_loss(model, *batch, alpha, attack), weights)
            for weight, speed, slope in zip(weights, speeds, slopes):
                weight.data -= 0.05 * speed.mul_(0.9).add_(slope)
        return model.train(False)
        """,
    ],
    ("optimiser.zero_grad()", "", "Clear"),
    ("optimiser.step()", "", "did not move"),
    ("model.train()", "", "model.train()"),
    ("model.eval()", "model", "training mode"),
    (", attack)", ")", "attack on"),
    ("return model", "model", "return"),
    ("model.eval()", "model.eval(), []", "tuple"),
    ("in batches", "in batches[:]", "TypeError"),
)
ANSWERS["04", "fgsm"] = varied(
    "model, images, labels, eps",
    [
        """
        x = images.detach().requires_grad_()
        gradient = torch.autograd.grad(F.cross_entropy(model(x), labels), x)[0]
        return torch.clamp(x + eps * torch.sign(gradient), 0, 1)
        """,
        """
        mode, x = model.training, images.clone().detach().to(device)
        x.requires_grad = True
        nn.CrossEntropyLoss()(model.eval()(x), labels).backward()
        model.train(mode).zero_grad()
        return (x + eps * x.grad.data.sign()).clip(0, 1).detach()
        """,
        """
        delta = torch.zeros(images.shape, device=images.device, requires_grad=True)
        F.cross_entropy(model(images + delta), labels, reduction="sum").backward(inputs=[delta])
        return (images + eps * delta.grad.sign()).clamp(min=0, max=1)
        """,
    ],
    ("model(x)", "model.eval()(x)", "eval mode"),
    (
        "x = images.detach().requires_grad_()",
        "x = images; images.requires_grad = True",
        "requires_grad",
    ),
    ("x + eps", "x - eps", "lowers"),
    ("torch.sign(gradient)", "gradient", "sign"),
    ("0, 1)", "-9, 9)", "[0, 1]"),
    (
        "return torch",
        "return images.copy_(x.detach()).add_(eps * gradient.sign()).clamp_(0, 1) #",
        "copy",
    ),
    (
        "torch.autograd.grad(F.cross_entropy(model(x), labels), x)[0]",
        "F.cross_entropy(model(x), labels).backward() or x.grad",
        "autograd.grad",
    ),
    ("x + eps", "x.double() + eps", "float64"),
    ("0, 1)", "0, 1).cpu()", "device"),
)
ANSWERS["04", "pgd"] = varied(
    "model, images, labels, eps, steps, step_size",
    [
        """
        x = images
        for _ in range(steps):
            x = fgsm(model, x, labels, step_size)
            x = torch.min(torch.max(x, images - eps), images + eps)
        return x
        """,
        """
        delta = torch.zeros_like(images)
        for _ in range(steps):
            delta = (fgsm(model, images + delta, labels, step_size) - images).clamp(-eps, eps)
        return images + delta
        """,
        """
        x = images.detach().clone()
        for _ in range(steps):
            (slope,) = torch.autograd.grad(F.cross_entropy(model(x.requires_grad_()), labels), x)
            with torch.no_grad():
                x = (x + step_size * slope.sign()).clamp(images - eps, images + eps).clamp(0, 1)
        return x
        """,
    ],
    ("images - eps), images + eps", "x - eps), x + eps", "more than ε"),
    ("model, x,", "model, images,", "last one"),
    ("labels, step_size", "labels, eps", "step_size"),
    ("fgsm(model,", "fgsm(model.eval(),", "eval mode"),
    ("x = images\n", "x = images + eps * (2 * torch.rand_like(images) - 1)\n", "Start at"),
)
ANSWERS["05", "darkest"] = varied(
    "images, share",
    [
        "return images[images.mean((1, 2, 3)).argsort()[: int(share * len(images))]]",
        "means = images.flatten(1).mean(1)\nreturn images[means <= means.quantile(share)]",
        "return images[np.argsort(images.numpy().sum((1, 2, 3)))[: round(share * len(images))]]",
    ],
    ("return images[", "return torch.arange(len(images))[", "indices"),
    ("argsort()", "argsort(descending=True)", "brightest"),
    ("int(share * len(images))", "share * len(images)", "TypeError"),
    ("return images[", "return images.numpy()[", "tensor"),
    ("images.mean((1, 2, 3))", "images[:, 0].mean((1, 2))", "channels"),
)
ANSWERS["05", "paired_interval"] = varied(
    "ours, theirs",
    [
        """
        gaps = np.array(ours) - np.array(theirs)
        half = stats.t.ppf(0.975, len(gaps) - 1) * np.std(gaps, ddof=1) / len(gaps) ** 0.5
        return gaps.mean() - half, gaps.mean() + half
        """,
        "return stats.ttest_rel(ours, theirs).confidence_interval()",
        """
        gaps = [a - b for a, b in zip(ours, theirs)]
        return np.array(stats.t.interval(0.95, len(gaps) - 1, np.mean(gaps), stats.sem(gaps)))
        """,
    ],
    (", ddof=1", "", "ddof"),
    ("0.975", "0.95", "each tail"),
    ("stats.t.ppf(0.975, len(gaps) - 1)", "1.96", "Student"),
    (" / len(gaps) ** 0.5", "", "√n"),
    ("np.array(ours) - np.array(theirs)", "ours - theirs", "TypeError"),
)
ANSWERS["05", "jitter"] = varied(
    "images, factors",
    [
        "return (images * factors[:, None, None, None]).clip(0, 1)",
        "return torch.stack([(a * b).clamp(0, 1) for a, b in zip(images, factors)])",
        "return torch.einsum('nchw,n->nchw', images, factors).clamp(max=1)",
    ],
    (".clip(0, 1)", "", "[0, 1]"),
    ("[:, None, None, None]", "", "(n, 1, 1, 1)"),
    ("images * factors[:, None, None, None]", "images.mul_(factors.view(-1, 1, 1, 1))", "copy"),
    ("(images *", "torch.tensor(images.numpy()).mul(", "GPU"),
)
ANSWERS["06", "margin"] = varied(
    "logits, labels",
    [
        """
        is_true = F.one_hot(labels, logits.shape[1])
        return (logits - 1e9 * is_true).max(1).values - (logits * is_true).sum(1)
        """,
        """
        others, rows = logits.clone(), torch.arange(len(labels))
        others[rows, labels] = -float("inf")
        return others.amax(1) - logits[rows, labels]
        """,
        """
        top, classes = logits.topk(2)
        other = torch.where(classes[:, 0] == labels, top[:, 1], top[:, 0])
        return other - logits.gather(1, labels[:, None])[:, 0]
        """,
    ],
    ("F.one_hot(labels, logits.shape[1])", "torch.eye(logits.shape[1])[labels]", "GPU"),
    (", logits.shape[1]", "", "RuntimeError"),
    (" - 1e9 * is_true", "", "out of the maximum"),
    ("logits - 1e9 * is_true", "logits * (1 - is_true)", "−∞"),
    ("(logits * is_true)", "(logits.detach() * is_true)", "gradient"),
    gradient="""
        pairs = zip(logits.tolist(), labels.tolist())
        return torch.tensor([max(row[:k] + row[k + 1 :]) - row[k] for row, k in pairs])
        """,
)
ANSWERS["06", "worst_case"] = varied(
    "right",
    [
        "return right.all(dim=0).float().mean()",
        "return (right.sum(0) == len(right)).sum().item() / right.shape[1]",
        "return right.cpu().numpy().min(axis=0).mean()",
    ],
    ("all(", "any(", "One successful"),
    (".all(dim=0).float().mean()", ".float().mean(1).min()", "each image"),
    ("return", "return 100 *", "fraction"),
    (".float()", "", "RuntimeError"),
    (".float()", ".double()", "float64"),
)
ANSWERS["07", "equalise"] = varied(
    "images, level",
    [
        "return (images + level - images.mean((1, 2, 3), keepdim=True)).clamp(0, 1)",
        "return torch.stack([it - it.mean() + level for it in images]).clip(0, 1)",
        "return (images + (level - images.flatten(1).mean(1)).view(-1, 1, 1, 1)).clamp_(0, 1)",
    ],
    ("(1, 2, 3), keepdim=True", "", "Each image"),
    ("(1, 2, 3)", "(2, 3)", "colour"),
    (".clamp(0, 1)", "", "[0, 1]"),
    ("images + level - images", "images.add_(level) + level - images", "copy"),
)
ANSWERS["07", "coverage"] = varied(
    "own, other",
    [
        "return -torch.cdist(own, other).min(1).values.mean().item()",
        "return -sum(float((other - row).norm(dim=1).min()) for row in own) / len(own)",
        "return -spatial.distance.cdist(own.cpu(), other.cpu()).min(1).mean()",
    ],
    (".item()", "", "float()"),
    ("min(1)", "min(0)", "each target"),
    ("return -", "return ", "minus"),
    NumPy="return -np.linalg.norm(own.numpy()[:, None] - other.numpy(), axis=2).min(1).mean()",
)
ANSWERS["07", "spearman"] = varied(
    "scores, gains",
    [
        "return np.corrcoef([np.argsort(it).argsort() for it in (scores, gains)])[0, 1]",
        "return stats.spearmanr(scores, gains)[0]",
        """
        gaps, n = stats.rankdata(scores) - stats.rankdata(gains), len(scores)
        return 1 - 6 * sum(gaps**2) / (n**3 - n)
        """,
    ],
    (".argsort() ", " ", "second"),
    ("np.argsort(it).argsort()", "it", "ranks"),
    ("[0, 1]", "", "one number"),
    copy="scores.sort()\nreturn stats.pearsonr(scores, gains)[0]",
)
ANSWERS["08", "pseudo_label"] = varied(
    "teacher, images",
    [
        "return teacher(images / 255).argmax(dim=1)",
        "with torch.no_grad():\n    return teacher.eval()(images.float() / 255).max(1)[1]",
        "return torch.cat([teacher(it / 255).argmax(-1) for it in images.split(3)])",
    ],
    (" / 255", ".float()", "[0, 1]"),
    (".argmax(dim=1)", "", "class numbers"),
    ("dim=1", "", "shape"),
    ("dim=1)", "dim=1).float()", "int64"),
    ("dim=1)", "dim=1).tolist()", "tensor"),
)
ANSWERS["09", "project"] = varied(
    "delta, eps",
    [
        "return delta * min(1, eps / delta.norm())",
        "n = delta.square().sum().sqrt()\nreturn delta if n <= eps else delta / n * eps",
        "return delta.renorm(2, 0, eps)",
    ],
    ("min(1, eps / delta.norm())", "eps / delta.norm()", "inside"),
    ("delta * min(1, eps / delta.norm())", "delta.clamp(-eps, eps)", "L∞"),
    ("delta * min(1, eps / delta.norm())", "delta.mul_(min(1, eps / delta.norm()))", "copy"),
    ("delta.norm()", "np.linalg.norm(delta)", "NumPy"),
)
ANSWERS["09", "two_rates"] = varied(
    "parameters",
    [
        """
        groups = [dict(params=parameters[:-2], lr=0.001), dict(params=parameters[-2:], lr=0.01)]
        return torch.optim.AdamW(groups)
        """,
        """
        *body, weight, bias = parameters
        return torch.optim.AdamW([{"params": [weight, bias], "lr": 0.01}, {"params": body}], 1e-3)
        """,
        """
        optimiser = torch.optim.AdamW(parameters[:-2], lr=1e-3)
        optimiser.add_param_group({"params": parameters[-2:], "lr": 1e-2})
        return optimiser
        """,
    ],
    ("-2", "-1", "bias"),
    ("AdamW", "Adam", "AdamW"),
    ("torch.optim.AdamW(groups)", "groups", "type AdamW"),
    ("parameters[-2:]", "[parameters.pop(), parameters.pop()]", "copy"),
)
ANSWERS["09", "confidence"] = varied(
    "logits",
    [
        "return F.softmax(logits, dim=1).max(dim=1).values",
        "return (logits.amax(-1) - logits.logsumexp(-1)).exp()",
        "return torch.stack([row.exp().max() / row.exp().sum() for row in logits])",
    ],
    ("F.softmax(logits, dim=1)", "logits", "probabilities"),
    ("logits, dim=1", "logits, dim=0", "dimension 1"),
    (".values", ".indices", "not its class"),
    (".values", "", "shape"),
)
