from swacal_ray.cli import main

main()
