// Tokens and cost, summed and put in words.

const COUNTS = ["requests", "inputTokens", "outputTokens", "totalTokens"];

/** A sum of the API's usages. `cost` is that of the requests whose price is known. */
export class Usage {
  requests = 0;
  inputTokens = 0;
  outputTokens = 0;
  totalTokens = 0;
  cost = null;
  #hasUnpriced = false;

  add(usage) {
    for (const name of COUNTS) this[name] += usage[name];
    if (usage.cost != null) this.cost += Number(usage.cost);
    else if (usage.requests || usage.totalTokens) this.#hasUnpriced = true;
    return this;
  }

  /** A price that is not known must never read as nothing to pay. */
  get dollars() {
    if (!this.#hasUnpriced) return dollars(this.cost ?? 0);
    return this.cost ? `Over ${dollars(this.cost)}` : "Unknown";
  }
}

/** One request often costs a fraction of a cent, which keeps two digits. */
function dollars(amount) {
  const digits = amount > 0 && amount < 0.1 ? { maximumSignificantDigits: 2 } : {};
  return amount.toLocaleString("en", { style: "currency", currency: "USD", ...digits });
}
