# What `inferslo plan` takes when nothing better is measured or stated. EVERY FIGURE IS AN ASSUMPTION.
# To use your own: inferslo plan --print-catalogue > mine.yaml, edit it, and pass --catalogue mine.yaml.
date: 2026-12-25

# A figure is one number, or [low, high], of which the middle is used.
# Speeds are a whole machine's, for a 4-bit model of this size. One twice as large is taken to be half as fast.
model_size: 8B

machines:
  - name: t4                               # 16 GB
    kind: gpu
    largest_model: 8B
    usd_per_hour: [0.45, 0.80]
    input_tokens_per_second: [600, 1400]
    output_tokens_per_second: [30, 70]
  - name: l4                               # 24 GB
    kind: gpu
    largest_model: 14B
    usd_per_hour: [0.70, 1.10]
    input_tokens_per_second: [2000, 4000]
    output_tokens_per_second: [80, 180]
  - name: a10g                             # 24 GB
    kind: gpu
    largest_model: 14B
    usd_per_hour: [1.20, 1.80]
    input_tokens_per_second: [2500, 4500]
    output_tokens_per_second: [80, 180]
  - name: a100                             # 40 to 80 GB. Prices differ too much to assume: add usd_per_hour.
    kind: gpu
    largest_model: 72B
    input_tokens_per_second: [8000, 14000]
    output_tokens_per_second: [300, 700]
  - name: h100                             # 80 GB. Likewise.
    kind: gpu
    largest_model: 72B
    input_tokens_per_second: [18000, 32000]
    output_tokens_per_second: [600, 1400]
  - name: cpu-8                            # 8 vCPU
    kind: cpu
    largest_model: 8B
    usd_per_hour: [0.08, 0.25]
    input_tokens_per_second: [25, 75]
    output_tokens_per_second: 8
  - name: cpu-16                           # 16 vCPU
    kind: cpu
    largest_model: 14B
    usd_per_hour: [0.18, 0.50]
    input_tokens_per_second: [50, 150]
    output_tokens_per_second: 15

api_model: gpt-4o-mini         # Compared against when the traffic names no model that has a price.
input_tokens: 1500             # A request's size when only tokens a day are stated.
output_tokens: 300
burst_factor: 2                # The burst, in sustained rates, when none was seen or stated.
size_spread: 2                 # The work of a request at the 95th percentile, in mean requests.
patience: 10s                  # With no p95 target, the slowest p95 at which a CPU may serve interactive work.
utilization: 70%               # Of the replicas during a burst, before spares.
spares: 1
spot_discount: 60%
committed_discount: 35%
engineering_hours: 20          # A month, to run your own servers.
engineering_usd_per_hour: 100
