// Asking the monitor, and what it last said. Every error from here has a message for the operator.

export const state = { site: null, live: null, fibre: null, isSignedOut: false };

const PATIENCE_MS = 300_000;

export const canChange = () => state.site.user.role === "operator";

export async function request(path, { method = "GET", body, query, timeout = PATIENCE_MS } = {}) {
  const address = query ? `${path}?${new URLSearchParams(query)}` : path;
  const options = {
    method,
    headers: body ? { "Content-Type": "application/json" } : {},
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(timeout),
  };
  const response = await fetch(address, options).catch(() => unanswered(method));
  state.isSignedOut = response.status === 401;
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  throw new Error(detail ?? `The monitor could not do that (status ${response.status}); its log says why.`);
}

export async function api(path, options = {}) {
  const response = await request(`api/${path}`, options);
  return response.status === 204 ? null : response.json().catch(() => unanswered(options.method ?? "GET"));
}

function unanswered(method) {
  const consequence = method === "GET" ? "" : ", so that may not have been saved";
  throw new Error(`The monitor does not answer${consequence}.`);
}
