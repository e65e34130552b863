# Values for the prometheus-adapter chart. They define the metrics that the autoscaler uses.
rules:
  custom:
    - seriesQuery: opwell_queue_seconds_sum{namespace!="",pod!=""}
      resources:
        overrides: { namespace: { resource: namespace }, pod: { resource: pod } }
      name: { matches: .*, as: mean_queue_seconds }
      metricsQuery: >-
        sum by (<<.GroupBy>>) (rate(opwell_queue_seconds_sum{<<.LabelMatchers>>}[1m])) /
        clamp_min(sum by (<<.GroupBy>>) (rate(opwell_queue_seconds_count{<<.LabelMatchers>>}[1m])), 1)
    - seriesQuery: opwell_errors_total{namespace!="",pod!=""}
      resources:
        overrides: { namespace: { resource: namespace }, pod: { resource: pod } }
      name: { matches: .*, as: unserved_share }
      metricsQuery: >-
        sum by (<<.GroupBy>>) (rate(opwell_errors_total{
          code=~"RESOURCE_EXHAUSTED|DEADLINE_EXCEEDED|CANCELLED", <<.LabelMatchers>>}[1m])) /
        clamp_min(sum by (<<.GroupBy>>) (rate(opwell_requests_total{<<.LabelMatchers>>}[1m])), 1)
