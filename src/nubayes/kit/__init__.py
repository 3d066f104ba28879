"""The notebook kit: parameter files, the runner, figures and pages."""

#: Set in a kernel that nubayes runs. Files then go to its working folder, which the runner chose.
MANAGED_VARIABLE = "NUBAYES_MANAGED_FOLDER"
