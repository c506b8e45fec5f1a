// Lists of protocols' decoded events.

import { evidence } from "./basis.js";
import { html, utc } from "./common.js";
import { foreign, item, joined, link, list } from "./parts.js";

function eventItem(event) {
  const fields = html("details", {}, html("summary", {}, "Fields, in smallest units"), html("pre", {}, JSON.stringify(event.fields, null, 2)));
  const what = joined(event.source, foreign(event.kind), link("account", event.contract));
  return item(what, fields, link("tx", event.tx_hash, utc(event.closed_at)), evidence(event.evidence));
}

export const eventList = (events, none) => list(events.map(eventItem), none);
