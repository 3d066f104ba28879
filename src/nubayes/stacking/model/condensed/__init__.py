"""A deep catalogue's sky, condensed to a table whose size hardly depends on the catalogue.

Few sources can stand out, and few events matter on their own. So:

- Sources that can stand out are *resolved*, and keep their own counts. The others are *pooled* at
  their means.
- Events that matter on their own are *kept*, with all their pairs. They are those of rare classes,
  and those around bright sources and hot spots. The others are *summed*: into a crowd for each
  resolved source, and into one smooth function of the pool's count.
"""
