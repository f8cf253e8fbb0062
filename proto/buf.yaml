version: v2
lint:
  use: [STANDARD]
  # The service is keyfleet.v1.Fleet, not FleetService.
  except: [SERVICE_SUFFIX]
breaking:
  use: [FILE]
