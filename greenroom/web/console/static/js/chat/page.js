import { api, path, session } from "../lib/api.js";
import { confirmThen } from "../lib/dialog.js";
import { $, el, icon, iconButton, refill } from "../lib/dom.js";
import { dotted, when } from "../lib/format.js";
import { keepListed } from "../lib/load.js";
import { emptyState, statusBadge } from "../lib/parts.js";
import { pickParticipants } from "./picker.js";
import { Thread } from "./thread.js";

const openId = () => new URLSearchParams(location.search).get("id");
const titleOf = (conversation) => conversation.title ?? "New conversation";
const aboutRoom = ({ owner, participants }) =>
  dotted(owner && "Private", participants.map((each) => each.name).join(", ") || "Assistant");

const readRooms = (wanted) => api.list("conversations", { wanted });
const reloadRooms = keepListed($("#rooms"), readRooms, drawRooms, { every: 10_000 });
const thread = new Thread($("#room-thread"), { empty: noMessages, onChange: threadChanged });

for (const button of [$("#new"), $("#no-room button")]) button.addEventListener("click", create);
addEventListener("popstate", route);
route();

function route() {
  const id = openId();
  $(".chat").classList.toggle("open", Boolean(id));
  $("#room-thread").hidden = $("#room-head").hidden = !id;
  $("#no-room").hidden = Boolean(id);
  thread.open(id);
  showHead();
  for (const link of $("#rooms").children) link.ariaCurrent = link.dataset.key === id || null;
}

function go(id) {
  history.pushState(null, "", id ? path`chat?id=${id}` : "chat");
  route();
  return id ? thread.composer.input : $("#new");
}

function threadChanged() {
  showHead();
  reloadRooms();
}

function drawRooms({ items }) {
  // The first message gives a conversation its title, and another tab may change who is in it.
  const listed = items.find((each) => each.id === thread.conversation?.id);
  if (listed && listed.revision >= thread.conversation.revision) {
    thread.conversation = listed;
    showHead();
  }
  const none = emptyState("chat", "No conversations yet", "They will be listed here.");
  return items.length ? items.map(roomLink) : none;
}

function roomLink(room) {
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(room.id).focus();
  };
  return el(
    "a.room-link",
    {
      href: path`chat?id=${room.id}`,
      "aria-current": room.id === openId() && "true",
      "data-key": room.id,
      onclick,
    },
    el("span.label.clip", titleOf(room)),
    el(
      "span.row.hint",
      el("span.grow.clip", aboutRoom(room)),
      room.status === "idle" ? when(room.updatedAt) : statusBadge(room.status),
    ),
  );
}

function showHead() {
  const room = thread.conversation;
  const back = iconButton("back", "All conversations", () => go(null).focus(), "back");
  back.classList.add("to-rooms");
  const people = { "aria-label": "Participants", "data-key": "people", onclick: () => edit(room) };
  const sharer = { "data-key": "share", onclick: () => share(room) };
  const remover = iconButton("trash", "Delete conversation", () => remove(room), "delete");
  refill(
    $("#room-head"),
    back,
    room && [
      el("div.grow", el("h2.clip", titleOf(room)), el("p.hint.clip", aboutRoom(room))),
      room.owner && el("button.button.quiet.small", sharer, "Share"),
      el("button.button.quiet.small", people, icon("people"), el("span.wide-only", "Participants")),
      (session.isAdmin || room.owner) && remover,
    ],
  );
}

function noMessages(room) {
  if (!room?.participants.length) {
    return emptyState(
      "spark",
      "Ask the assistant",
      "It consults the specialists, and combines what they say.",
    );
  }
  return emptyState(
    "chat",
    "Say something",
    "Type @ to ask somebody in particular. Otherwise those who know the subject answer.",
  );
}

function create() {
  pickParticipants(null, async (fields) => {
    const { id } = await api.post("conversations", fields);
    return go(id);
  });
}

function edit(room) {
  pickParticipants(room, async (fields) => {
    await api.put(path`conversations/${room.id}`, fields);
    await thread.open(room.id);
    return thread.composer.input;
  });
}

function share(room) {
  const text =
    "Everybody in the organization will see its messages and files. This cannot be undone.";
  confirmThen({ title: `Share ${titleOf(room)}?`, text, action: "Share it" }, async () => {
    thread.conversation = await api.post(path`conversations/${room.id}/share`);
    threadChanged();
    return thread.composer.input;
  });
}

function remove(room) {
  const text = "Its messages and files are deleted. This cannot be undone.";
  confirmThen({ title: `Delete ${titleOf(room)}?`, text, action: "Delete" }, async () => {
    thread.close();
    await api.delete(path`conversations/${room.id}`).catch((error) => {
      thread.open(room.id);
      throw error;
    });
    await reloadRooms();
    return go(null);
  });
}
