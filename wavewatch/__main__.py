from wavewatch.cli.main import main

raise SystemExit(main())
