// The project directory's contents, shared by the views.
import { getJson, uploadFile } from "./api.js";

const listeners = [];

export const project = {
  onChange: (listener) => listeners.push(listener),

  async refresh() {
    Object.assign(project, await getJson("project"));
    for (const listener of listeners) listener();
  },

  /** Images and videos go in `directory`, other files in the project's root. Resolves to the names of the former. */
  async addFiles(files, directory) {
    const imageNames = [];
    try {
      for (const file of files) {
        const isData = /\.(part|reference|json|ya?ml|csv|tsv|txt)$/i.test(file.name);
        const name = await uploadFile(file, isData ? "." : directory);
        if (!isData) imageNames.push(name);
      }
    } finally {
      await project.refresh();
    }
    return imageNames;
  },
};
