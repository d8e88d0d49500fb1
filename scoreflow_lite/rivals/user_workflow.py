from .baselines import read_workflow as read_workflow
