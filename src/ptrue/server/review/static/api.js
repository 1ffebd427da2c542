// The key stays in this tab's session, so that a reload needs no link.

const STORED = "ptrue review key";
const NAME = "ptrue reviewer";

// The server gives each name a different item.
if (!sessionStorage.getItem(NAME)) {
  sessionStorage.setItem(NAME, crypto.getRandomValues(new Uint32Array(4)).join("-"));
}

export class ApiError extends Error {
  constructor(status, message, current) {
    super(message);
    Object.assign(this, { status, current });
  }
}

// A gateway with several routes has an overview, alarms and an export for each.
let route = null;
export const chooseRoute = (name) => (route = name ?? null);

export const hasKey = () => sessionStorage.getItem(STORED) !== null;
export const setKey = (key) => sessionStorage.setItem(STORED, key.trim());
export const forgetKey = () => sessionStorage.removeItem(STORED);

export function takeKeyFromLink() {
  if (!location.hash.startsWith("#key=")) return;
  let key = location.hash.slice("#key=".length);
  try {
    key = decodeURIComponent(key);
  } catch {
    // A bare % belongs to the key.
  }
  setKey(key);
  history.replaceState(null, "", location.pathname);
}

export async function request(path, body) {
  const key = sessionStorage.getItem(STORED) ?? "";
  if (!/^[!-~]+$/.test(key)) throw new ApiError(401, "That is not the review key.");
  const options = {
    headers: { Authorization: `Bearer ${key}`, "X-Ptrue-Reviewer": sessionStorage.getItem(NAME) },
  };
  if (body) {
    options.headers["Content-Type"] = "application/json";
    Object.assign(options, { method: "POST", body: JSON.stringify(body) });
  }
  const url = new URL(`review/api/${path}`, location.href);
  if (route !== null) url.searchParams.set("route", route);
  const response = await fetch(url, options).catch(() => {
    throw new ApiError(0, "The server does not answer. Check that it is running, then try again.");
  });
  if (response.ok) return response;
  const reply = await response.json().catch(() => ({}));
  const message = reply.error?.message ?? `Error ${response.status}.`;
  throw new ApiError(response.status, message, reply.error?.current);
}

export const call = async (path, body) => (await request(path, body)).json();
