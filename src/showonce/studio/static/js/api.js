// All requests from the page to the server.

export class ApiError extends Error {
  constructor({ detail, code, version }) {
    super(detail);
    Object.assign(this, { code, version });
  }
}

export async function sendRequest(method, path, query = {}, body = undefined) {
  const isJson = body !== undefined && !(body instanceof Blob);
  const response = await fetch(`/api/${path}?${new URLSearchParams(query)}`, {
    method,
    body: isJson ? JSON.stringify(body) : body,
    headers: isJson ? { "content-type": "application/json" } : {},
  }).catch(() => {
    throw new ApiError({ code: "offline", detail: "The studio does not answer. Is it still running in its terminal?" });
  });
  if (response.ok) return response;
  throw new ApiError(await response.json().catch(() => ({ detail: `The studio answered ${response.status}.` })));
}

export const getJson = async (path, query) => (await sendRequest("GET", path, query)).json();
export const postJson = async (path, body) => (await sendRequest("POST", path, {}, body)).json();

export async function uploadFile(file, directory) {
  const response = await sendRequest("POST", "files", { name: file.name, folder: directory }, file);
  return (await response.json()).name;
}

export async function downloadResponse(response, fileName) {
  const link = Object.assign(document.createElement("a"), { download: fileName });
  link.href = URL.createObjectURL(await response.blob());
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
