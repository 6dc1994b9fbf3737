"""Random ARPA files with the faults that other toolkits' files have, and random flags for `build_binary`."""

import random

_ODD_WORDS = ["göta".encode(), b"caf\xe9", b"a\x0cb", b"exactly8", b"a-word-of-more-than-sixteen-bytes", b"\\x", b"#"]


def random_arpa(seed):
    """The bytes of a file that is unsorted, lacks suffixes, and may lack `<unk>` or the markers; and its flags."""
    rng = random.Random(seed)
    order, flags = rng.randint(2, 6), []
    words = [b"w%d" % i for i in range(rng.choice([1, 2, 3, 8, 40]))] + rng.sample(_ODD_WORDS, rng.randrange(3))
    words += rng.choice([[], [b"<unk>"], [b"<unk>"], [b"<UNK>"]])
    if rng.random() < 0.85:
        words += [b"<s>", b"</s>"]
    else:
        flags.append("-s")
    most = rng.choice([0, 0, 0, 0.5])
    flags += ["-i"] * bool(most)
    orders = [[(word,) for word in words]]
    usable = words if b"<unk>" in words or b"<UNK>" in words or rng.random() < 0.5 else [*words, b"<unk>"]
    closed = rng.choice([0, 0.9, 1])
    for _ in range(order - 1):
        lower, found = set(orders[-1]), {}
        for _ in range(rng.choice([3, 30, 300]) if lower else 0):
            ngram = (*rng.choice(orders[-1]), rng.choice(usable))
            if ngram[1:] in lower or rng.random() >= closed:
                found[ngram] = True
        orders.append(list(found))

    def number(highest):
        if rng.random() < 0.15:
            return rng.choice([b"0", b"-0", b"-1", b"-0.5", b"-99"])
        return rng.choice([b"%.1f", b"%.6f", b"%.9g", b"%.17g", b"%.4e"]) % (highest - 3 * rng.random())

    lines = [b"\\data\\", *(b"ngram %d=%d" % (n, len(ngrams)) for n, ngrams in enumerate(orders, 1))]
    for n, ngrams in enumerate(orders, 1):
        rng.shuffle(ngrams)
        lines += [b"", b"\\%d-grams:" % n]
        for ngram in ngrams:
            backoff = [number(1)] if n < order and rng.random() < 0.7 else []
            lines.append(b"\t".join([number(most), b" ".join(ngram), *backoff]))
    return b"\n".join([*lines, b"", b"\\end\\", b""]), flags


def random_flags(seed):
    """Flags and a structure. Even seeds get probing, and odd ones a trie."""
    rng = random.Random(f"flags {seed}")
    flags = rng.choice([[], ["-v"]]) + rng.choice([[], ["-u", "-7.3"]])
    if seed % 2 == 0:
        return [*flags, *rng.choice([[], ["-p", "1.1"], ["-p", "7.7"], ["-p", "200"], ["-p", "200"]]), "probing"]
    flags += rng.choice([[], ["-p", "2.2"]]) + rng.choice([[], ["-a", rng.choice(["0", "1", "3", "22", "255"])]])
    if rng.random() < 0.6:
        flags += ["-q", rng.choice(["1", "2", "4", "8", "11"]), *rng.choice([[], ["-b", rng.choice("12379")]])]
    return [*flags, "trie"]
