// Asks Grafana's own library which units exist, and how it shows each stat panel on standard input with no data.
const { window } = new (require('jsdom').JSDOM)('', { url: 'http://localhost/' });
Object.assign(globalThis, { window, document: window.document });
globalThis.navigator ??= window.navigator;
const grafana = require('@grafana/data');

const theme = grafana.createTheme();
const empty = JSON.parse(require('fs').readFileSync(0, 'utf8')).map(({ fieldConfig, options }) => {
  const asked = { data: [], fieldConfig, reduceOptions: options.reduceOptions, replaceVariables: (text) => text, theme };
  const [{ display }] = grafana.getFieldDisplayValues(asked);
  return { text: display.text, color: display.color };
});
console.log(JSON.stringify({ units: Object.keys(grafana.getValueFormatterIndex()), empty }));
