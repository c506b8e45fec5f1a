// Sets of ledgers, as lists of `{ first, last }`.

const SHOWN_RANGES = 3;

export const size = (ranges) => ranges.reduce((sum, { first, last }) => sum + last - first + 1, 0);

export const single = (ledger) => ({ first: ledger, last: ledger });

export function intersection(some, others) {
  const overlap = (a, b) => ({ first: Math.max(a.first, b.first), last: Math.min(a.last, b.last) });
  return union(some.flatMap((a) => others.map((b) => overlap(a, b)).filter(({ first, last }) => first <= last)));
}

export function union(ranges) {
  const merged = [];
  for (const { first, last } of ranges.toSorted((a, b) => a.first - b.first)) {
    const open = merged.at(-1);
    if (open && first <= open.last + 1) open.last = Math.max(open.last, last);
    else merged.push({ first, last });
  }
  return merged;
}

export function spelled(ranges) {
  const one = ({ first, last }) => (first === last ? `${first}` : `${first}–${last}`);
  const more = ranges.length - SHOWN_RANGES;
  const shown = ranges.slice(0, SHOWN_RANGES).map(one).join(", ");
  return `ledger${size(ranges) === 1 ? "" : "s"} ${shown}${more > 0 ? ` and ${more} more ranges` : ""}`;
}
