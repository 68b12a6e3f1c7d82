// Tokens and dollars. Python adds them up and words the dollars, so nothing here does sums.

/** @import { Child } from "../app.js" */
/** @import { NamedUsage, Usage } from "../types.js" */

import { count, h } from "./dom.js";
import { folded } from "./lists.js";

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/**
 * `1.2K → 85`, or nothing if no tokens were reported.
 * @param {Usage} [usage]
 */
export const tokensText = (usage) => (usage?.tokens.some(Boolean) ? usage.tokens.map(compact.format).join(" → ") : "");

/**
 * The cost for a place with no heading over it, where a bare `unknown` would not say what is unknown.
 * @param {string} cost
 */
export const costPhrase = (cost) => (cost === "unknown" ? "cost unknown" : cost);

/**
 * The whole of a usage in words, for a tooltip.
 * @param {Usage} usage
 */
export const usageTitle = ({ text, unpriced }) => [text, unpriced].filter(Boolean).join("\n");

/**
 * A bar for a part's share of the cost, or of the tokens if nothing has a price.
 * @param {Usage} part @param {Usage} whole
 */
export function shareBar(part, whole) {
  const size = (/** @type {Usage} */ { dollars, tokens }) => (whole.dollars ? dollars : tokens[0] + tokens[1]);
  return h("span.share-bar", h("i", { style: { width: `${(100 * size(part)) / (size(whole) || 1)}%` } }));
}

/**
 * A total in large figures, with its tokens, and why it is not known in full if it is not.
 * @param {{phrase: string, total: Usage}} cost @param {Child} facts
 */
export function totalView({ phrase, total }, facts = null) {
  const [read, written] = total.tokens.map((tokens) => tokens.toLocaleString("en"));
  const share = (/** @type {number} */ tokens, /** @type {string} */ kind) =>
    tokens ? ` (${tokens.toLocaleString("en")} ${kind})` : "";
  const tokens = `${read} tokens in${share(total.cached, "cached")} · ${written} out${share(total.reasoning, "reasoning")}`;
  return h(
    ".usage-total",
    h("p", h("strong", costPhrase(phrase)), h("span.muted", facts ?? count(total.calls, "model call"))),
    total.tokens.some(Boolean) && h("p.muted", tokens),
    total.unpriced &&
      h("p.usage-unpriced", total.unpriced, " Prices can be given with ", h("code", "configure(prices=)"), "."),
  );
}

/**
 * Parts that add up to `whole`, each with its calls, tokens, cost and share.
 * @param {string} title @param {NamedUsage[]} parts @param {Usage} whole
 */
export function usageTable(title, parts, whole) {
  const row = (/** @type {NamedUsage} */ { name, usage }) =>
    h(
      ".usage-row",
      { title: `${name}\n${usageTitle(usage)}` },
      h("span.clip", name),
      h("span.muted", usage.calls.toLocaleString("en")),
      h("span.muted", tokensText(usage)),
      h("span.usage-cost", usage.cost),
      shareBar(usage, whole),
    );
  const head = h(".usage-row.usage-head", h("h3", title), h("span", "Calls"), h("span", "Tokens"), h("span", "Cost"));
  return h(".usage-table", { role: "group", "aria-label": title }, head, folded(parts, row, 8));
}
