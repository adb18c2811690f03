// Grafana's published types, in a form that a JSON literal can be checked against.
import type * as schema from '@grafana/schema';
import type * as stat from '@grafana/schema/dist/esm/raw/composable/stat/panelcfg/x/StatPanelCfg_types.gen';
import type * as table from '@grafana/schema/dist/esm/raw/composable/table/panelcfg/x/TablePanelCfg_types.gen';
import type * as text from '@grafana/schema/dist/esm/raw/composable/text/panelcfg/x/TextPanelCfg_types.gen';
import type * as timeseries from '@grafana/schema/dist/esm/raw/composable/timeseries/panelcfg/x/TimeSeriesPanelCfg_types.gen';

// JSON holds an enum's value, which TypeScript would not take for the enum.
type Json<T> = T extends string ? `${T}` : T extends object ? { [K in keyof T]: Json<T[K]> } : T;

// The schema leaves an annotation open for its data source. These are the keys that Prometheus's reads.
type Annotation = schema.AnnotationQuery & Record<'expr' | 'step' | 'titleFormat' | 'textFormat' | 'tagKeys', string>;

export type Dashboard = Json<Omit<schema.Dashboard, 'annotations'> & { annotations: { list: Annotation[] } }>;
export type Standard = Json<schema.FieldConfig>;
export type Options = Json<{ stat: stat.Options; table: table.Options; text: text.Options; timeseries: timeseries.Options }>;
export type Custom = Json<{ table: Partial<table.FieldConfig>; timeseries: timeseries.FieldConfig }>;
