// Writes a WidgetOutput's pictures into the notebook on a reloaded JupyterLab page. See output.py.
const WIDGET_VIEW = "application/vnd.jupyter.widget-view+json";

function write(model) {
  const cells = model.widget_manager.context?.model.cells ?? [];
  for (const { outputs } of cells) {
    for (let first = 0; first < (outputs?.length ?? 0); first++) {
      if (outputs.get(first).data[WIDGET_VIEW]?.model_id !== model.get("box_id")) continue;
      model.get("outputs").forEach((data, offset) => {
        if (data) outputs.set(first + offset, { output_type: "display_data", data, metadata: {} });
      });
    }
  }
}

export default {
  initialize({ model }) {
    model.on("change:outputs", () => write(model));
    write(model);
  },
};
