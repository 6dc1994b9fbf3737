"""Searching and overlap by brute force, and seeded corpora that are full of repeats."""

from collections import Counter


def random_documents(rng, count, words, longest=12):
    """Documents as lists of lines of words. Some lines are blank, some periodic, and some copy from earlier ones."""
    vocabulary = ["a", "b", "<unk>", "é", "averyveryverylongword", "averyverYverylongword", "語", "0", "x", "y"][:words]
    documents, lines = [], [[]]
    for _ in range(count):
        documents.append([])
        for _ in range(rng.choice([1, 1, 2, 3])):
            line = rng.choices(vocabulary, k=rng.randint(0, longest))
            if rng.random() < 0.4:
                line = line[:2] + rng.choice(lines)[rng.randint(0, 2) :] + line[2 : rng.randint(2, 4)]
            elif rng.random() < 0.1:
                line = line[:2] * longest
            lines.append(line)
            documents[-1].append(line)
    return documents


def as_records(documents):
    return [{"text": "\n".join(map(" ".join, lines))} for lines in documents]


def joined(documents):
    return [[[word for line in lines for word in line]] for lines in documents]


def places(documents, phrase):
    """The record, the line and the offset of each occurrence. Each line with words has a marker at either end."""
    return [
        (record, line, i)
        for record, lines in enumerate(documents, 1)
        for line in (["<s>", *words, "</s>"] for words in lines if words)
        for i in range(len(line))
        if line[i : i + len(phrase)] == list(phrase)
    ]


def following(documents, phrase):
    ends = ((line, i + len(phrase)) for _, line, i in places(documents, phrase))
    return Counter(line[end] for line, end in ends if 0 < end < len(line))


def match_length(documents, words):
    length = 0
    while length < len(words) and places(documents, words[: length + 1]):
        length += 1
    return length


def overlap(items, documents, n, max_frequency=None):
    """For each item: its tokens, the share that is covered, and its longest run with the records that have it."""
    texts = [" \n ".join(" ".join(["", *line, ""]) for line in lines) for lines in documents]

    def holders(words):
        return [record for record, text in enumerate(texts, 1) if " ".join(["", *words, ""]) in text]

    rows = []
    for lines in items:
        tokens = sum(map(len, lines))
        size, covered, longest = max(min(n, tokens), 1), 0, []
        for line in lines:
            frequencies = [len(holders(line[i : i + size])) for i in range(len(line) - size + 1)]
            counts = [0 < each <= (max_frequency or each) for each in frequencies] + [False]
            covered += len({i + j for i in range(len(counts)) if counts[i] for j in range(size)})
            for start in range(len(counts)):
                last = start
                while counts[last] and holders(run := line[start : last + size]):
                    longest, last = max(longest, run, key=len), last + 1
        rows.append((tokens, covered / max(tokens, 1), len(longest), holders(longest) if longest else []))
    return rows
